data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
parameters {
  real intercept;
  real slope;
  real<lower=0> sigma;
}
model {
  intercept ~ normal(0, 10);
  slope ~ normal(0, 1);
  sigma ~ cauchy(0, 2.5);
  y ~ normal(intercept + slope * x, sigma);
}
