! Written for the first release, and never to be changed. It runs in the folder of the stored files.
program main
  use smooth
  type(smooth_model) :: model
  real :: error
  integer :: status
  call model%init()
  call model%load_weights("gain_quarter/params.safetensors")
  call model%create_state()
  call model%restore_state("level_4.safetensors")
  call model%main(1204.0, error, status)
  if (status /= 0 .or. nint(error) /= 1128) error stop 1
  call model%release_state()
  call model%release_weights()
end program
