data { int N; int K; matrix[N, K] X; vector[N] y; }
parameters { real alpha; vector[K] beta; real<lower=0> sigma; real<lower=0> nu; }
model {
  alpha ~ normal(0, 10); beta ~ normal(0, 5); sigma ~ normal(0, 5); nu ~ gamma(2, 0.1);
  y ~ student_t(nu, alpha + X * beta, sigma);
}
