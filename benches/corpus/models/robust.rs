model! {
    alpha ~ Normal(0, 10);
    beta[K] ~ Normal(0, 5);
    sigma ~ HalfNormal(5);
    nu ~ Gamma(2, 0.1);
    y ~ StudentT(nu, alpha + dot(X, beta), sigma) observed;
}
