// Loaded before the gateway. Once the FIFO in HANG_ON exists, fdatasync blocks its thread for good, as on a dead disk.
import fs from 'node:fs';

const { fdatasync } = fs;
const fifo = process.env.HANG_ON;
fs.fdatasync = (fd, done) => (fs.existsSync(fifo) ? fs.open(fifo, 'r', done) : fdatasync(fd, done));
