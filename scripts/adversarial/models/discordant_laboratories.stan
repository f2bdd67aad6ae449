data {
  int y_count;
  vector[y_count] y;
  int se_count;
  vector[se_count] se;
}
parameters {
  real mu;
}
model {
  mu ~ normal(0, 50);
  y ~ cauchy(mu, se);
}
