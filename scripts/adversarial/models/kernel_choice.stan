data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real alpha;
  real mu;
  real<lower=0> sigma;
}
model {
  alpha ~ normal(0, 4);
  mu ~ student_t(3, 0.7, 2.5);
  sigma ~ student_t(3, 0, 2.5);
  y ~ skew_normal(mu, sigma, alpha);
  target += -y_count * skew_normal_lccdf(0 | mu, sigma, alpha);
}
