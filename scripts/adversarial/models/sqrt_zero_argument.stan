data {
  int spend_count;
  vector[spend_count] spend;
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0> scale;
}
model {
  scale ~ lognormal(0, 1);
  y ~ normal(sqrt(scale * spend), 0.5);
}
