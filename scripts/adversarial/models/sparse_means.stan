data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0, upper=1> share;
  vector[y_count] theta;
}
model {
  share ~ beta(1, 4);
  for (i in 1:y_count) {
    target += log_mix(share, normal_lpdf(theta[i] | 0, 5), normal_lpdf(theta[i] | 0, 0.02));
  }
  y ~ normal(theta, 1);
}
