data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
parameters {
  real b;
  vector[x_count] x_true;
}
model {
  b ~ normal(0, 1);
  x_true ~ normal(0, 1);
  x ~ normal(x_true, 0.3);
  y ~ normal(b * x_true, 1);
}
