data {
  int t_count;
  vector[t_count] t;
  int y_count;
  vector[y_count] y;
}
parameters {
  real asymptote;
  real log_rate;
}
model {
  asymptote ~ normal(0, 200);
  log_rate ~ normal(-1, 2);
  y ~ normal(asymptote * (1 - exp(-exp(log_rate) * t)), 0.7);
}
