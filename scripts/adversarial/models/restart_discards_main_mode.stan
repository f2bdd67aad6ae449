data {
  int y_count;
  vector[y_count] y;
}
parameters {
  vector[20] a;
  vector[20] b;
}
model {
  a ~ normal(0, 10);
  b ~ normal(0, 10);
  target += log_sum_exp(normal_lpdf(y | 0, 0.1), normal_lpdf(y | a + b, 0.1));
}
generated quantities {
  int z = bernoulli_logit_rng(normal_lpdf(y | a + b, 0.1) - normal_lpdf(y | 0, 0.1));
}
