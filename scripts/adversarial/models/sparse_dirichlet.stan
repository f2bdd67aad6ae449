data {
  int y_count;
  array[y_count] int y;
}
parameters {
  simplex[y_count] p;
}
model {
  p ~ dirichlet(rep_vector(0.005, y_count));
  y ~ multinomial(p);
}
