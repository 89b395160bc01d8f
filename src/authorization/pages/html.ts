/** Text that is safe to put in a page as it is. Only `html` makes any. */
export class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Fragment = Markup | string | number | false | undefined | readonly Fragment[];

/** Characters that hide or reorder the text around them are shown as what they are. */
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function render(fragment: Fragment): string {
  if (fragment instanceof Markup) return fragment.text;
  if (typeof fragment === 'object') return fragment.map(render).join('');
  if (fragment === false || fragment === undefined) return '';
  return `${fragment}`
    .replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
    .replaceAll(INVISIBLE, '\uFFFD');
}

/** A template whose values stay text, in an element or in a quoted attribute. */
export const html = (parts: TemplateStringsArray, ...values: Fragment[]) =>
  new Markup(String.raw({ raw: parts }, ...values.map(render)));

/** Messages begin in lower case, since elsewhere they follow a reason. A URL keeps its spelling. */
export const sentence = (message: string) =>
  message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

/** The page's script rewrites this in the reader's own zone. */
export function moment(at: number): Markup {
  const time = new Date(at).toISOString();
  return html`<time datetime="${time}">${time.slice(0, 16).replace('T', ' ')} UTC</time>`;
}
