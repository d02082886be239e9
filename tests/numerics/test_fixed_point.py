import numpy as np

from geomstats_hgpm.numerics.fixed_point import Anderson


def test_solves_a_linear_map_whose_plain_iteration_diverges():
    matrix, offset = np.diag([-4.0, -1.5, 0.3, 0.95]), np.arange(1.0, 5.0)
    search, point = Anderson(), np.zeros(4)
    for _ in range(25):
        point = search.next(point, matrix @ point + offset)
    assert np.allclose(point, np.linalg.solve(np.eye(4) - matrix, offset))
