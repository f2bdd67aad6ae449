data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
transformed data {
  matrix[y_count, 4] predictors = to_matrix(x, 4, y_count)';
  array[16] vector[4] subsets;
  for (k in 1:16) {
    for (j in 1:4) {
      subsets[k, j] = fmod(floor((k - 1) / pow(2, j - 1)), 2);
    }
  }
}
parameters {
  vector[4] beta;
  real<lower=0> sigma;
}
transformed parameters {
  vector[16] log_weight;
  for (k in 1:16) {
    log_weight[k] = sum(subsets[k]) * logit(0.3)
                    + normal_lpdf(y | predictors * (subsets[k] .* beta), sigma);
  }
}
model {
  beta ~ normal(0, 10);
  sigma ~ normal(0, 2);
  target += log_sum_exp(log_weight);
}
generated quantities {
  vector[4] z = subsets[categorical_rng(softmax(log_weight))];
}
