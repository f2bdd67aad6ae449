model! {
    beta[K, C] ~ Normal(0, 1);
    y ~ Categorical(softmax(dot(X, beta))) observed;
}
