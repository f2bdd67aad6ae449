data {
  int present_count;
  vector[present_count] present;
}
parameters {
  vector[2] mu;
  simplex[2] w;
  real<lower=0> s;
  vector[1] y;
}
model {
  vector[present_count + 1] values = append_row(y, present);
  mu ~ normal([200, 400]', 50);
  s ~ normal(0, 20);
  for (i in 1:present_count + 1) {
    target += log_mix(w[1], normal_lpdf(values[i] | mu[1], s), normal_lpdf(values[i] | mu[2], s));
  }
}
