// The script of /connect and the consent page, which both work without it.
import './styles/connect.css';
import { dateAndTime } from './words.ts';

for (const time of document.querySelectorAll('time'))
  time.textContent = dateAndTime(Date.parse(time.dateTime));

for (const button of document.querySelectorAll<HTMLButtonElement>('.copyable button')) {
  button.hidden = !isSecureContext;
  button.addEventListener('click', () => {
    void navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? '').then(() => {
      button.textContent = 'Copied';
      setTimeout(() => (button.textContent = 'Copy'), 1500);
    });
  });
}
