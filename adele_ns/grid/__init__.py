"""The Delaunay grid: marching tetrahedra, insertion and pruning."""
