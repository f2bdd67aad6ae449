model! {
    phi ~ Uniform(-1, 1);
    tau ~ HalfNormal(1);
    sigma ~ HalfNormal(1);
    z[N] ~ Normal(0, 1);
    let level = scan(0, tau * z, |previous, shock| phi * previous + shock);
    y ~ Normal(level, sigma) observed;
}
