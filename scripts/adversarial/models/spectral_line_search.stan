data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
parameters {
  real background;
  real amplitude;
  real<lower=0, upper=200> position;
}
model {
  background ~ normal(0, 20);
  amplitude ~ normal(0, 5);
  y ~ normal(background + amplitude * exp(-0.5 * square(x - position)), 1);
}
