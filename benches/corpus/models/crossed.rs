model! {
    mu ~ Normal(0, 5);
    sigma_a ~ HalfNormal(2);
    sigma_b ~ HalfNormal(2);
    sigma ~ HalfNormal(2);
    a[I] ~ Normal(0, sigma_a);
    b[J] ~ Normal(0, sigma_b);
    y ~ Normal(mu + a[row] + b[column], sigma) observed;
}
