data {
  int t_count;
  vector[t_count] t;
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=2, upper=30> period;
}
model {
  y ~ normal(2 * sin(2 * pi() * t / period), 0.5);
}
