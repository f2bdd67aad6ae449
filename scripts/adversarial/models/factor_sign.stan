data {
  int x_count;
  vector[x_count] x;
  int y_count;
  vector[y_count] y;
}
parameters {
  vector[2] loading;
  vector[x_count] score;
}
model {
  loading ~ normal(0.5, 1);
  score ~ normal(0, 1);
  x ~ normal(loading[1] * score, 0.5);
  y ~ normal(loading[2] * score, 0.5);
}
