//! Declares tasks with the macro, and spawns them by function and by name.

use cerium::{BoxError, Out};

/// `over` cuts the work into chunks for all the cores.
#[cerium::task(same_len(input, output), over(input, output))]
fn shift(distance: u8, input: &[u8], mut output: Out<u8>) {
    for (output, input) in output.iter_mut().zip(input) {
        *output = input.wrapping_sub(distance);
    }
}

#[cerium::task(name = "Shout")]
fn shout(text: &mut [u8]) {
    text.make_ascii_uppercase();
}

/// A task may return a value, or fail.
#[cerium::task]
fn decode(text: &[u8]) -> Result<String, std::str::Utf8Error> {
    Ok(str::from_utf8(text)?.to_owned())
}

fn main() -> Result<(), BoxError> {
    let scheduler = cerium::start()?;
    let secret = scheduler.buffer(b"ifmmp-!xpsme".to_vec());
    let text = scheduler.zeros::<u8>(secret.len())?;

    // Each of these waits for the one before, because of what it reads and writes.
    scheduler.spawn(shift(1, &secret, &text))?;
    scheduler.spawn(scheduler.call("Shout").writes(text.slice(..1)?))?;
    let greeting = scheduler.spawn(decode(&text))?.join()?;
    println!("{greeting}");
    assert_eq!(greeting, "Hello, world");

    // The compiler checks a call by function. A call by name is checked when it is spawned.
    let mistake = scheduler.call("shift").scalar(1.5f32).reads(&secret).overwrites(&text);
    let refusal = scheduler.spawn(mistake).err().ok_or("a wrong argument was accepted")?;
    println!("refused, as it should be: {refusal}");
    Ok(())
}
