data {
  int spend_count;
  vector[spend_count] spend;
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0, upper=1> decay;
  real<lower=0, upper=1> exponent;
}
model {
  real stock = 0;
  decay ~ beta(2, 2);
  exponent ~ beta(2, 2);
  for (i in 1:y_count) {
    stock = spend[i] + decay * stock;
    y[i] ~ normal(pow(stock, exponent), 0.2);
  }
}
