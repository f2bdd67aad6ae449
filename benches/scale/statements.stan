data { int N; vector[N] y; }
parameters { real mu; vector[N] x; }
model {
  mu ~ normal(0, 5);
  for (n in 1:N) { x[n] ~ normal(mu, 1); y[n] ~ normal(x[n], 0.5); }
}
