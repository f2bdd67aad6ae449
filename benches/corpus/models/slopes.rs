model! {
    mu[2] ~ Normal(0, 5);
    tau[2] ~ HalfNormal(2);
    sigma ~ HalfNormal(2);
    rho ~ Uniform(-1, 1);
    u[J] ~ Normal(0, 1);
    v[J] ~ Normal(0, 1);
    let a = mu[0] + tau[0] * u;
    let b = mu[1] + tau[1] * (rho * u + sqrt(1 - square(rho)) * v);
    y ~ Normal(a[group] + b[group] * x, sigma) observed;
}
