data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
transformed data {
  array[x_count] real inputs = to_array_1d(x);
}
parameters {
  real log_length;
  real log_noise;
}
model {
  matrix[x_count, x_count] signal = gp_exp_quad_cov(inputs, 1.0, exp(log_length));
  log_length ~ normal(0, 1.5);
  log_noise ~ normal(-1.5, 1);
  y ~ multi_normal(rep_vector(0, x_count), add_diag(signal, exp(2 * log_noise)));
}
