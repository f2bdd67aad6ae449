data {
  int y_count;
  array[y_count] int y;
}
transformed data {
  real total = sum(to_vector(y));
  vector[y_count - 1] days_before = linspaced_vector(y_count - 1, 1, y_count - 1);
  vector[y_count - 1] sum_before = cumulative_sum(to_vector(y[1:y_count - 1]));
}
parameters {
  real<lower=0> early;
  real<lower=0> late;
}
transformed parameters {
  vector[y_count - 1] log_weight = sum_before * log(early) - days_before * early
      + (total - sum_before) * log(late) - (y_count - days_before) * late;
}
model {
  early ~ exponential(0.1);
  late ~ exponential(0.1);
  target += log_sum_exp(log_weight);
}
generated quantities {
  int change = categorical_rng(softmax(log_weight));
}
