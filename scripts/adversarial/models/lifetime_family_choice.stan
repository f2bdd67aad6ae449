data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real log_rate;
  real mu;
  real log_sigma;
}
model {
  log_rate ~ normal(0, 10);
  mu ~ normal(0, 10);
  log_sigma ~ normal(0, 1);
  target += log_sum_exp(lognormal_lpdf(y | mu, exp(log_sigma)), exponential_lpdf(y | exp(log_rate)));
}
generated quantities {
  int z = bernoulli_logit_rng(lognormal_lpdf(y | mu, exp(log_sigma))
                              - exponential_lpdf(y | exp(log_rate)));
}
