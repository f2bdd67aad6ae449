data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
parameters {
  real baseline;
  real effect;
  real midpoint;
}
model {
  baseline ~ normal(0, 10);
  effect ~ normal(0, 10);
  midpoint ~ normal(0, 10);
  y ~ normal(baseline + effect * inv_logit(3 * (x - midpoint)), 0.4);
}
