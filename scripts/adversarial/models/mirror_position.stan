data {
  int anchor_east_count;
  vector[anchor_east_count] anchor_east;
  int anchor_north_count;
  vector[anchor_north_count] anchor_north;
  int y_count;
  vector[y_count] y;
}
parameters {
  real east;
  real north;
}
model {
  east ~ normal(0, 30);
  north ~ normal(0, 30);
  y ~ normal(sqrt(square(east - anchor_east) + square(north - anchor_north)), 0.2);
}
