data { int N; int I; int J; array[N] int row; array[N] int column; vector[N] y; }
parameters { real mu; real<lower=0> sigma_a; real<lower=0> sigma_b; real<lower=0> sigma; vector[I] a; vector[J] b; }
model {
  mu ~ normal(0, 5); sigma_a ~ normal(0, 2); sigma_b ~ normal(0, 2); sigma ~ normal(0, 2);
  a ~ normal(0, sigma_a); b ~ normal(0, sigma_b);
  y ~ normal(mu + a[row] + b[column], sigma);
}
