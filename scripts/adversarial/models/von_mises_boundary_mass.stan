data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=-pi(), upper=pi()> mu;
}
model {
  y ~ von_mises(mu, 20);
}
