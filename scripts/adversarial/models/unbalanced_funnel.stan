data {
  int y_count;
  vector[y_count] y;
  int se_count;
  vector[se_count] se;
}
parameters {
  real mu;
  real log_tau;
  vector[y_count] theta;
}
model {
  mu ~ normal(0, 5);
  log_tau ~ normal(-2, 2);
  theta ~ normal(mu, exp(log_tau));
  y ~ normal(theta, se);
}
