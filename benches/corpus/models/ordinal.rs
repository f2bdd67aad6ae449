model! {
    beta[K] ~ Normal(0, 2);
    cuts[C] ~ Normal(0, 3).ordered();
    y ~ OrderedLogistic(dot(X, beta), cuts) observed;
}
