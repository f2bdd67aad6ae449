data {
  int y_count;
  array[y_count] int y;
}
transformed data {
  real total = sum(to_vector(y));
  int size_count = 601 - max(y);
  vector[size_count] sizes = linspaced_vector(size_count, max(y), 600);
  vector[size_count] failures = y_count * sizes - total;
  vector[size_count] log_coefficient = rep_vector(0, size_count);
  for (i in 1:y_count) {
    log_coefficient += lgamma(sizes + 1) - lgamma(sizes - y[i] + 1);
  }
}
parameters {
  real<lower=0, upper=1> p;
}
model {
  target += log_sum_exp(log_coefficient + total * log(p) + failures * log1m(p));
}
generated quantities {
  real size = 600 - size_count + categorical_rng(softmax(log_coefficient + failures * log1m(p)));
}
