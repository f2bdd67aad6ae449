data {
  int t_count;
  vector[t_count] t;
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0, upper=1.5> frequency;
  real a;
  real b;
}
model {
  vector[t_count] phase = 2 * pi() * frequency * t;
  a ~ normal(0, 2);
  b ~ normal(0, 2);
  y ~ normal(a * sin(phase) + b * cos(phase), 0.5);
}
