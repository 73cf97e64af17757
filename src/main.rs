/// The system's allocator keeps what one thread frees from the others, which doubles a copy's peak memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hiberg::main()
}
