data {
  int t_count;
  vector[t_count] t;
  int y_count;
  vector[y_count] y;
}
parameters {
  real log_absorption;
  real log_elimination;
  real log_volume;
}
model {
  real absorption = exp(log_absorption);
  real elimination = exp(log_elimination);
  vector[t_count] difference = exp(-elimination * t) - exp(-absorption * t);
  log_absorption ~ normal(0, 1.5);
  log_elimination ~ normal(-1, 1.5);
  log_volume ~ normal(0, 2);
  y ~ normal(log(absorption / (absorption - elimination) * difference) - log_volume, 0.1);
}
