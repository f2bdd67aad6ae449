data {
  int angle_count;
  vector[angle_count] angle;
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=-pi(), upper=pi()> preferred;
  real<lower=0> amplitude;
  real baseline;
}
model {
  preferred ~ von_mises(0.5, 1);
  amplitude ~ normal(0, 3);
  baseline ~ normal(0, 10);
  y ~ normal(baseline + amplitude * cos(2 * (angle - preferred)), 0.5);
}
