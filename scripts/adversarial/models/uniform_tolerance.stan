// The bound on half_width is derived by hand, because Stan requires a finite density on the support.
data {
  int y_count;
  vector[y_count] y;
}
parameters {
  real<lower=0, upper=100> center;
  real<lower=fmax(max(y) - center, center - min(y))> half_width;
}
model {
  half_width ~ exponential(0.5);
  y ~ uniform(center - half_width, center + half_width);
}
