data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0> scale;
  sum_to_zero_vector[y_count] effect;
}
model {
  scale ~ normal(0, 1);
  effect ~ normal(0, scale);
  // The constraint leaves y_count - 1 degrees of freedom.
  target += log(scale);
  y ~ normal(effect, 1);
}
