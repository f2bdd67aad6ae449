data { int N; vector[N] y; }
parameters { real mu; real<lower=-1, upper=1> theta; real<lower=0> sigma; }
model {
  vector[N] shocks = y - mu;
  for (t in 2:N) shocks[t] -= theta * shocks[t - 1];
  mu ~ normal(0, 5); sigma ~ normal(0, 2);
  target += normal_lupdf(shocks | 0, sigma);
}
