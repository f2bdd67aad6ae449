data {
  int y_count;
  vector[y_count] y;
}
parameters {
  vector[2] mu;
}
model {
  mu ~ normal(0, 20);
  for (i in 1:y_count) {
    target += log_mix(0.4, normal_lpdf(y[i] | mu[1], 1), normal_lpdf(y[i] | mu[2], 1));
  }
}
