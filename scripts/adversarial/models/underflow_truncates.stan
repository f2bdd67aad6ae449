data {
  int w_count;
  vector[w_count] w;
}
parameters {
  real<lower=0> t;
  real x;
}
model {
  t ~ gamma(0.001, 0.001);
  x ~ normal(0, inv_sqrt(t));
  w ~ student_t(4, x > 0 ? 1.0 : 0.0, 1e5);
}
generated quantities {
  real log_t = log(t);
}
