data {
  int w_count;
  vector[w_count] w;
}
parameters {
  real x;
  vector[5] other;
}
model {
  target += log_mix(0.9, normal_lpdf(x | 0, 1), normal_lpdf(x | 0, 100));
  other ~ normal(0, 1);
  w ~ student_t(4, x + sum(other), 1e5);
}
