data {
  int w_count;
  vector[w_count] w;
}
parameters {
  real x;
  real y;
}
model {
  x ~ normal(0, 1);
  y ~ normal(20 * fmax(x - 1.5, 0), 1);
  w ~ student_t(4, y, 1e5);
}
