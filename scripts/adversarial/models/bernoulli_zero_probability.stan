data {
  int y_count;
  array[y_count] int y;
}
parameters {
  real<lower=0, upper=1> p;
}
model {
  p ~ beta(2, 2);
  y ~ bernoulli(0.7 * p);
}
generated quantities {
  array[y_count] int z;
  for (i in 1:y_count) {
    z[i] = y[i] == 1 ? 1 : bernoulli_rng(0.7 * (1 - p) / (1 - 0.7 * p));
  }
}
