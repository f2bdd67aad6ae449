data { int N; int K; matrix[N, K] X; array[N] int y; }
parameters { real alpha; vector[K] beta; real<lower=0> phi; }
model {
  alpha ~ normal(0, 5); beta ~ normal(0, 2); phi ~ exponential(0.2);
  y ~ neg_binomial_2_log_glm(X, alpha, beta, phi);
}
