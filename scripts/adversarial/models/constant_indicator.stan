data {
  int y_count;
  vector[y_count] y;
}
parameters {
  vector[5] b;
}
model {
  b ~ normal(0, 100);
  target += log_mix(0.04, normal_lpdf(y | b, 0.1), normal_lpdf(y | 0, 0.1));
}
generated quantities {
  int z = bernoulli_logit_rng(logit(0.04) + normal_lpdf(y | b, 0.1) - normal_lpdf(y | 0, 0.1));
}
