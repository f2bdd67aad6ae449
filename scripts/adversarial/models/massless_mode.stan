data {
  int y_count;
  vector[y_count] y;
}
parameters {
  vector[20] b;
}
model {
  b ~ normal(0, 10);
  target += log_sum_exp(normal_lpdf(y | 0, 0.1), normal_lpdf(y | b, 0.1));
}
generated quantities {
  real effect = inv_logit(normal_lpdf(y | b, 0.1) - normal_lpdf(y | 0, 0.1));
}
