model! {
    alpha ~ Normal(0, 5);
    beta[K] ~ Normal(0, 2);
    phi ~ Exponential(0.2);
    y ~ NegativeBinomial(exp(alpha + dot(X, beta)), phi) observed;
}
