! Columns of gas, shared out among MPI ranks. At each level the density and the pressure are given, and Newton's
! method finds the temperature from a learned equation of state and its compiled Jacobian. The package is compiled
! with --reproducible, so the output has the same bits on any number of ranks.
program column
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use eos
  implicit none

  integer, parameter :: levels = 37, columns = 10, newton_steps = 8
  type(eos_model) :: gas
  real(real64), allocatable :: state(:, :), wanted(:, :), pressure(:, :), energy(:, :)
  real(real64), allocatable :: pressure_slopes(:, :, :), energy_slopes(:, :, :), truth(:)
  real(real64) :: error
  integer(int64) :: fingerprint
  integer :: rank, ranks, first, cells, i

  call mpi_init()
  call mpi_comm_rank(mpi_comm_world, rank)
  call mpi_comm_size(mpi_comm_world, ranks)
  first = columns*rank/ranks
  cells = levels*(columns*(rank + 1)/ranks - first)
  call gas%init(max_cells=cells)
  allocate (state(2, cells), wanted(1, cells), pressure(1, cells), energy(1, cells), truth(cells))
  allocate (pressure_slopes(2, 1, cells), energy_slopes(2, 1, cells))

  ! Logarithms of the density and the temperature, which fall with height.
  do i = 1, cells
    associate (height => real(mod(i - 1, levels), real64)/levels, place => first + (i - 1)/levels)
      state(:, i) = [-2 - 2*height, 5.2_real64 - 0.4_real64*height + 0.01_real64*place]
    end associate
  end do
  truth = state(2, :)
  call gas%main(state, wanted, energy)

  state(2, :) = 5
  do i = 1, newton_steps
    call gas%batch_jacobian(state, pressure, energy, pressure_slopes, energy_slopes)
    state(2, :) = state(2, :) - (pressure(1, :) - wanted(1, :))/pressure_slopes(2, 1, :)
  end do

  error = maxval(abs(state(2, :) - truth))
  fingerprint = iparity(transfer(energy, [0_int64]))
  call mpi_allreduce(mpi_in_place, error, 1, mpi_double_precision, mpi_max, mpi_comm_world)
  call mpi_allreduce(mpi_in_place, fingerprint, 1, mpi_integer8, mpi_bxor, mpi_comm_world)
  if (rank == 0) print '(a, es9.2, a, z16.16)', "largest error in log temperature:", error, "; bits: ", fingerprint
  call mpi_finalize()
  if (.not. error < 1e-10_real64) error stop "Newton's method did not converge"
end program
